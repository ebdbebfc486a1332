applications:
  monitoring:
    wave: 2
    values:
      retention: 30d
