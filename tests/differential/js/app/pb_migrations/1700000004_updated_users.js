migrate((app) => {
  const collection = app.findCollectionByNameOrId("_pb_users_auth_")

  unmarshal({
    "fileToken": { "duration": 120 },
    "oauth2": { "mappedFields": { "name": "" } },
    "resetPasswordTemplate": { "subject": "A new password for {APP_NAME}" }
  }, collection)

  return app.save(collection)
})
