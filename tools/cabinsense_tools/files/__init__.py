"""Reading and writing users' files: audio, tables, keys and logs."""
