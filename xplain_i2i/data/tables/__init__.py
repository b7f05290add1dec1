"""The steps of reading a label table: its cells, the files that it names, and its labels."""
