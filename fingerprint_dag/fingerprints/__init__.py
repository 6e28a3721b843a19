"""The learnt fingerprint: a vector that follows the driver, and recognising drivers by it."""
