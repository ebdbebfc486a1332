username: app
