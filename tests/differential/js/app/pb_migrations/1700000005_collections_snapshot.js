migrate((app) => {
  const snapshot = [
    {
      "id": "pbc_1000000002",
      "name": "authors",
      "type": "base",
      "fields": [
        { "id": "relation1", "name": "best", "type": "relation", "collectionId": "pbc_1000000001" }
      ],
      "indexes": []
    },
    {
      "id": "pbc_1000000001",
      "name": "reviews",
      "type": "base",
      "viewRule": "",
      "fields": [
        { "id": "relation2", "name": "author", "type": "relation", "collectionId": "pbc_1000000002" }
      ]
    },
    {
      "id": "pbc_1000000003",
      "name": "cheap",
      "type": "view",
      "listRule": "",
      "viewQuery": "SELECT id, title FROM items WHERE price < 5"
    }
  ];

  return app.importCollections(snapshot, false);
}, (app) => {
  return null;
})
