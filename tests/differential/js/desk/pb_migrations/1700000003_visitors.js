// Ann is copied to a second auth collection with her hash, and a relation is pointed at it.
migrate((app) => {
  const visitors = new Collection({
    type: "auth", name: "visitors", passwordAuth: { enabled: true }, authAlert: { enabled: false },
    otp: { enabled: true, duration: 300, length: 8 },
  });
  app.save(visitors);
  const ann = app.findRecordById("users", "ann000000000001");
  const copy = new Record(visitors, { id: "ann000000000002", email: ann.email() });
  copy.setRaw("password", ann.getRaw("password"));
  copy.refreshTokenKey();
  app.saveNoValidate(copy);

  const enquiries = app.findCollectionByNameOrId("enquiries");
  enquiries.fields.add(new RelationField({ name: "by", collectionId: ann.collection().id }), new JSONField({ name: "form" }));
  app.save(enquiries);
  enquiries.fields.getByName("by").collectionId = visitors.id;
  app.saveNoValidate(enquiries);
});
