"""The population that drivers are compared with: traits, the score and styles."""
