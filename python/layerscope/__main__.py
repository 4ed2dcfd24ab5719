"""`python -m layerscope` is the `layerscope` command."""

from layerscope_programs import layerscope

layerscope()
