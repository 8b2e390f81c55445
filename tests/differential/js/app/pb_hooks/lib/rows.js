exports.add = (app, collection, values) => {
  const record = new Record(app.findCollectionByNameOrId(collection), values);
  app.save(record);
  return record;
};

// Runs `work` in a transaction that is then rolled back, and returns what it returned.
exports.undone = (work) => {
  const undo = new Error("undo");
  let result;
  try {
    $app.runInTransaction((app) => {
      result = work(app);
      throw undo;
    });
  } catch (error) {
    if (error !== undo) throw error;
  }
  return result;
};

exports.note = (text) => $app.store().setFunc("trail", (old) => `${old || ""}${text}\n`);

exports.failure = (work) => {
  try {
    work();
  } catch (error) {
    return String(error);
  }
  return "no failure";
};

exports.throws = (work) => exports.failure(work) !== "no failure";
