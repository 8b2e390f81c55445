/// <reference path="../pb_data/types.d.ts" />
// This and the next three have the form that PocketBase's dashboard writes.
migrate((app) => {
  const collection = new Collection({
    "createRule": null,
    "deleteRule": null,
    "fields": [
      {
        "autogeneratePattern": "[a-z0-9]{15}", "hidden": false, "id": "text3208210256", "max": 15,
        "min": 15, "name": "id", "pattern": "^[a-z0-9]+$", "presentable": false,
        "primaryKey": true, "required": true, "system": true, "type": "text"
      },
      {
        "hidden": false, "id": "number1", "max": null, "min": null, "name": "stars",
        "onlyInt": false, "presentable": false, "required": false, "system": false, "type": "number"
      },
      { "hidden": false, "id": "date1", "max": "", "min": "", "name": "read", "type": "date" },
      { "exceptDomains": null, "id": "url1", "name": "source", "onlyDomains": null, "type": "url" }
    ],
    "id": "pbc_1000000001",
    "indexes": [],
    "listRule": null,
    "name": "notes",
    "system": false,
    "type": "base",
    "updateRule": null,
    "viewRule": null
  });

  return app.save(collection);
}, (app) => {
  const collection = app.findCollectionByNameOrId("pbc_1000000001");

  return app.delete(collection);
})
