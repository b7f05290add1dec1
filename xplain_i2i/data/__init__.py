"""Image sets, a reader for each format that they come in, and the decoding of single images."""
