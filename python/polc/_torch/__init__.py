"""from_torch: a module is exported (capture), its state is declared (members), and its graph becomes
expressions (graph, rules_*) that are printed as source (statements, source)."""
