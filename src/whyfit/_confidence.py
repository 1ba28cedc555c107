"""How sure an error bar is, wherever one is drawn or a finding is held to one."""

Z_95 = 1.96  # standard errors on each side
