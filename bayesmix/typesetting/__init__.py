"""Tables of finished text, set for Word, LaTeX, Markdown and HTML."""
