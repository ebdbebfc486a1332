repoURL: https://git.example.com/platform/components.git
# By name: the sync wave, and values for the component's chart.
applications: {}
