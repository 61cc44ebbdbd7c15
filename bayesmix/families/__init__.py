"""How answers are distributed within a class. Each family is one file, registered by its name."""
