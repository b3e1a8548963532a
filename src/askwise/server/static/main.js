// The served page: the interview, with the server as its backend.

import { call } from "./api.js";
import { startInterview } from "./interview.js";
import { remembered } from "./memory.js";

const token = remembered("token");

startInterview({
  describe: () => call("v1/model", { token: token.get() }),
  advise: (request) => call("v1/advise", { body: request, token: token.get() }),
  token,
});
