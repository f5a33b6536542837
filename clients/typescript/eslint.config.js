import js from "@eslint/js";
import { defineConfig, globalIgnores } from "eslint/config";
import globals from "globals";
import typescript from "typescript-eslint";

// `make lint` runs ESLint from the repository's root, so that it also covers the dashboard's scripts.
export default defineConfig(
  globalIgnores(["**/build", "**/dist"]),
  js.configs.recommended,
  { files: ["**/*.mjs"], languageOptions: { globals: globals.node } },
  { files: ["**/page.js"], languageOptions: { globals: globals.browser } },
  {
    files: ["hushtally/dashboard/scripts/*.js"],
    languageOptions: { globals: { ...globals.browser, Plotly: "readonly" } },
  },
  {
    files: ["**/*.ts"],
    extends: [typescript.configs.strictTypeChecked],
    languageOptions: {
      parserOptions: { projectService: true, tsconfigRootDir: import.meta.dirname },
    },
    rules: {
      "@typescript-eslint/no-confusing-void-expression": ["error", { ignoreArrowShorthand: true }],
      "@typescript-eslint/restrict-template-expressions": ["error", { allowNumber: true }],
      // With `noUncheckedIndexedAccess`, this is how code says that an index is in range.
      "@typescript-eslint/no-non-null-assertion": "off",
    },
  },
);
