"""The documentation site. Its source is the whole checkout, so that links work there as they do on GitHub."""

import re
import sys
from pathlib import Path
from typing import Any

from docutils import nodes
from docutils.utils.math.latex2mathml import tex2mathml

import bayesmix

sys.path.insert(0, str(Path(__file__).parent))
from public import is_internal, is_result

project, version, release = "bayesmix", bayesmix.__version__, bayesmix.__version__
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
root_doc = "docs/index"
include_patterns = ["README.md", "CHANGELOG.md", "docs/*.md", "docs/generated/*", "notebooks/*.ipynb"]
exclude_patterns = [".*", "build"]
# autosummary would look for a relative path under the source.
templates_path, html_extra_path, html_static_path = [str(Path(__file__).with_name("templates"))], ["extra"], ["static"]

html_theme, html_title, html_css_files = "pydata_sphinx_theme", "bayesmix", ["site.css"]
html_theme_options = {"navbar_end": [], "footer_start": [], "footer_end": [], "secondary_sidebar_items": ["page-toc"]}
html_context, html_copy_source, html_math_renderer = {"default_mode": "light"}, False, "mathml"
html_sidebars = {name: [] for name in ("README", "CHANGELOG", "docs/index", "docs/tutorial", "docs/validation")}

myst_enable_extensions, myst_heading_anchors = ["dollarmath"], 3
# The pages' examples are run. The lessons have their output stored, though a cell without any would have them run too.
nb_execution_excludepatterns = ["*.ipynb"]
nb_execution_mode, nb_execution_in_temp, nb_execution_timeout = "auto", True, 600
nb_execution_raise_on_error, nb_execution_show_tb, nb_output_stderr, nb_merge_streams = True, True, "remove", True

default_role, autodoc_typehints, autodoc_member_order, napoleon_use_ivar = "code", "none", "bysource", True
# The second keeps the underscore of `labels_`.
autodoc_inherit_docstrings, strip_signature_backslash = False, True

_AS_NOTEBOOK = "---\nfile_format: mystnb\nkernelspec: {name: python3}\n---\n"
_STRICT = """```{code-cell} python
:tags: [remove-cell]
import warnings
for kind in (FutureWarning, RuntimeWarning):
    warnings.simplefilter("error", kind)
```
"""


def run_examples(app: Any, name: str, source: list[str]) -> None:
    """A block marked `python` is run, and one marked `py` only shown. The README shows its own output."""
    if name != "README" and re.search(r"(?m)^```python$", source[0]):
        cells = re.sub(r"(?m)^```python$", "```{code-cell} python", source[0])
        source[0] = _AS_NOTEBOOK + cells.replace("```{code-cell}", f"{_STRICT}\n```{{code-cell}}", 1)


def as_mathml(translator: Any, node: nodes.Element) -> None:
    """Browsers draw MathML themselves, so the site needs no script from elsewhere."""
    mathml = tex2mathml(node.astext(), as_block=isinstance(node, nodes.math_block))
    # Chrome would set "p ln N" as one word.
    translator.body.append(re.sub(r"<mi>(ln|log)</mi>", r'<mo lspace=".1em" rspace=".17em">\1</mo>', mathml))
    raise nodes.SkipNode


def setup(app: Any) -> None:
    app.add_html_math_renderer("mathml", (as_mathml, None), (as_mathml, None))
    app.connect("source-read", run_examples)
    app.connect("autodoc-skip-member", lambda app, what, name, member, skip, options: skip or is_internal(name, member))
    app.connect(
        "autodoc-process-signature", lambda app, what, name, member, *_: ("", None) if is_result(member) else None
    )
