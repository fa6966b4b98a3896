# Yarn 2 and later have no NO_PROXY. They read this as /.yarnrc.yml, above every project.
networkSettings:
  "{localhost,*.localhost,sandbox,127.*.*.*,0.0.0.0}":
    httpProxy: ""
    httpsProxy: ""
