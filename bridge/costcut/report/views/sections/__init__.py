"""View models of the evidence sections: one module for each file in templates/sections/."""
