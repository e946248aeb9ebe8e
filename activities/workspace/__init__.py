"""Files and processes for tools, and the ledger that makes their effects happen once."""
