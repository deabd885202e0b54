// Checks JSON values against the schema of `sessionlog drive`: node validate.js SCHEMA CASES
// Each line of CASES is [definition, value, whether it should fit].

import { readFileSync } from "node:fs";
import { Ajv2020 } from "ajv/dist/2020.js";

const [schema, cases] = process.argv.slice(2).map((path) => readFileSync(path, "utf8"));
const ajv = new Ajv2020({ strict: false, validateFormats: false }).addSchema(JSON.parse(schema), "drive");
for (const line of cases.trim().split("\n")) {
  const [definition, value, fits] = JSON.parse(line);
  if (ajv.validate(`drive#/$defs/${definition}`, value) !== fits) {
    console.error(`${definition}: ${JSON.stringify(value)}: ${ajv.errorsText().slice(0, 500)}`);
    process.exitCode = 1;
  }
}
