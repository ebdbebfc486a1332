resources:
  requests: &size
    cpu: 200m
    memory: 512Mi
  limits: *size
