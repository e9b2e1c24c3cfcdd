"""The hooks that every training command attaches."""
