applications:
  cert-manager:
    wave: 1
