// The served page: the interview, with the server as its backend.

import { call } from "./api.js";
import { startInterview } from "./interview.js";
import { remembered } from "./memory.js";

const token = remembered("token");

startInterview({
  describe: () => call("v1/model", { token: token.get() }),
  read: (answers) => call("v1/read", { body: { answers }, token: token.get() }),
  advise: (request) => call("v1/case", { body: request, token: token.get() }),
  pending: () => call("v1/pending", { token: token.get() }),
  token,
});
