"""How people come by their classes. Each structure is one file."""
