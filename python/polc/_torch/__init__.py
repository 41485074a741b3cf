"""from_torch. In order:

subject       finds the modules behind the functions to import
capture       exports one function; tracer, gradients, aliases and python_state keep what
              export would drop
sizes         does so with symbolic sizes, once for each branch on them
members       declares the state
graph, rules  make the operations expressions
forward, statements, source   print them
"""
