Signature: 8a477f597d28d172789f06886806bc55
# kiln's cache. Backups may skip it.
