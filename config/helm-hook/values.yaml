# Excise's image, which has the plugin. The operator need not be installed.
image: excise:0.1.0
