"""Named configs, one YAML file each."""
