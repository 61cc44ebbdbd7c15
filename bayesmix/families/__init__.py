"""The parts of a mixture. Each family is one file: its PyMC definition, its compiled steps, its rows."""
