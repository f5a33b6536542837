"""The ledger's database: its tables, connections, format upgrades and read-only queries."""
