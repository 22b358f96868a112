"""The fault harness: real processes in network namespaces, harmed while clients use them."""
