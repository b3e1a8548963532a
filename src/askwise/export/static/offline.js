// The exported page: the served page's interview, with the protocol as its backend.

import { backend } from "./backend.js";
import { startInterview } from "./interview.js";

startInterview(backend);
