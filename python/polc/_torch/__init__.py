"""from_torch: capture exports a module, members declares its state, graph and the rules make its
operations expressions, and statements and source print them."""
