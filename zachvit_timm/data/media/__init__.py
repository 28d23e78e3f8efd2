"""A file to its frames, for stills and clips alike."""
