load_from:
  - python_module:
      module_name: fingerprint_dag.definitions
