module.exports = { name: "nested", sibling: require("../data.json"), up: Object.keys(require("../rows")) };
