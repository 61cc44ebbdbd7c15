"""From files to DataFrames to arrays, with a codebook frozen at fit time."""
