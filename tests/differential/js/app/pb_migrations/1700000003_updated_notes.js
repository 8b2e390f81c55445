migrate((app) => {
  const collection = app.findCollectionByNameOrId("pbc_1000000001")

  unmarshal({
    "indexes": ["CREATE INDEX `idx_stars` ON `reviews` (`rating`)"],
    "listRule": "rating > 2",
    "name": "reviews"
  }, collection)

  collection.fields.removeById("url1")

  collection.fields.addAt(1, new Field({
    "hidden": false, "id": "select1", "maxSelect": 2, "name": "mood", "presentable": false,
    "required": false, "system": false, "type": "select", "values": ["glad", "sad"]
  }))

  collection.fields.addAt(3, new Field({
    "hidden": false, "id": "number1", "max": 5, "min": null, "name": "rating", "onlyInt": true,
    "presentable": true, "required": false, "system": false, "type": "number"
  }))

  return app.save(collection)
})
