"""Bytes on disk: files written whole, compression, encodings, the archive format, and scratch space."""
