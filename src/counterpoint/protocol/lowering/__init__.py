"""Lower the syntax tree to instructions, and refuse whatever is outside the language.

Every intermediate value gets a register of its own, so an agent can pause in the middle of an expression and still
keep Python's order of evaluation. Helpers are inlined, which gives each agent one flat frame.
"""

from counterpoint.protocol.lowering.toplevel import INDEX, check_helpers, lower_agent, lower_module

__all__ = ["INDEX", "check_helpers", "lower_agent", "lower_module"]
