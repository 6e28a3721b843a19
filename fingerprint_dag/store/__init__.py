"""The home: inputs, stored pieces, the manifest, the lock and exports."""
