"""What the verifiers of all architectures share. docs/certificates.md has the method."""
