"""The originals' classes and functions, as thin faces on the library."""
