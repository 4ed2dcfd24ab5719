"""A stand-in for TI's tools. It really quantizes and runs a model, and writes the files that they would."""
