"""What users store: model folders, run records and provenance, each with a format version."""
