"""The built-in plugins. They use only rlframe's public names, as anyone's plugins do."""
