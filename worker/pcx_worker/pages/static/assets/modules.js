// The modules that add addresses and menu entries, by `addModule` of routes.js. The first one that
// knows an address shows it.

import "./views/console.js";
import "./assistants/view.js";
import "./history/account.js";
import "./documents/index.js";
import "./views/password.js";
import "./admin/index.js";
