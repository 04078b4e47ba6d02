import js from "@eslint/js";
import globals from "globals";
import typescript from "typescript-eslint";

export default [
  js.configs.recommended,
  { ignores: ["broker/console/**"], languageOptions: { globals: globals.node } },
  { files: ["broker/console/**/*.js", "tests/interop/console/*.js"], languageOptions: { globals: globals.browser } },
  ...typescript.configs.strictTypeChecked.map((config) => ({ ...config, files: ["**/*.ts"] })),
  { files: ["**/*.ts"], languageOptions: { parserOptions: { projectService: true } } },
];
