const { note } = require("./rows.js");

module.exports = (e, step) => {
  const record = e.record ?? e.model;
  const title = record.getString("title");
  const facts = [record.isNew(), !!record.id, !!record.getString("created"), e.app.isTransactional(), e.type];
  note(`> ${step} ${title} ${facts}`);
  if (title === `throw before ${step}`) throw new Error("before");
  if (title === `refuse before ${step}`) throw new ApiError(422, "refused", { title: new ValidationError("bad", "it is bad") });
  if (title === `skip ${step}`) return;
  try {
    e.next();
  } finally {
    note(`< ${step} ${record.isNew()}`);
  }
  if (title === `throw after ${step}`) throw new Error("after");
};
