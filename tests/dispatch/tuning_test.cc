#include <fstream>
#include <regex>

#include "tests/support/buffer.h"

namespace phi::testing {
namespace {

namespace fs = std::filesystem;

class Tuning : public ::testing::Test {
 protected:
  Tuning() { fs::create_directories(folder_); }
  ~Tuning() override { fs::remove_all(folder_); }

  static Signature Conv(std::int64_t batch) {
    return {"conv2d", {{DType::kFloat32, {batch, 32, 18, 18}}, {DType::kFloat32, {32, 32, 3, 3}}}};
  }
  static std::string Read(const fs::path& path) {
    return {std::istreambuf_iterator<char>(std::ifstream(path).rdbuf()), {}};
  }
  void Write(const std::string& text) const { std::ofstream(file_) << text; }

  fs::path folder_ = fs::path(::testing::TempDir()) / ("phi_tuning_" + std::to_string(getpid()));
  fs::path file_ = folder_ / "tuning.txt";
  std::shared_ptr<TuningTable> table_ = std::make_shared<TuningTable>();
  Context context_{{.threads = 1, .max_isa = Isa::kBaseline, .tuning_table = table_}};
};

TEST_F(Tuning, ARangeIsTunedSavedAndRecalled) {
  TuneRange(context_, Conv(1), Conv(3));
  EXPECT_EQ(table_->size(), 3);
  table_->Save(file_);
  const auto loaded = std::make_shared<TuningTable>();
  loaded->Load(file_);
  Context other({.threads = 1, .max_isa = Isa::kBaseline, .tuning_table = loaded});
  const auto reason = [&](std::int64_t batch) {
    const std::vector<Verdict> verdicts = Explain(other, Conv(batch));
    return std::ranges::find_if(verdicts, &Verdict::chosen)->reason;
  };
  EXPECT_EQ(reason(2), "the tuning table has it");
  EXPECT_TRUE(reason(4).starts_with("expected to take"));
  EXPECT_EQ(std::distance(fs::directory_iterator(folder_), {}), 1);
}

TEST_F(Tuning, AFileOfFormat1OpensWhole) {
  const fs::path sample = "tests/data/tuning_format_1.txt";
  table_->Load(sample);
  // By rules these would be Winograd. The second entry names a kernel that does not exist.
  EXPECT_EQ(Plan(context_, Conv(1)).kernel(), "fallback");
  EXPECT_EQ(Plan(context_, Conv(2)).kernel(), "winograd:baseline");
  table_->Save(file_);
  const std::string saved = Read(file_);
  EXPECT_TRUE(saved.starts_with("phi kernels tuning, format 2\n"));
  EXPECT_NE(saved.find("\tretired:baseline\n"), std::string::npos);
  TuningTable again;
  again.Load(file_);
  again.Save(file_);
  EXPECT_EQ(Read(file_), saved);
}

TEST_F(Tuning, AFileThatAnEditorSavedAgainLoadsTheSame) {
  const std::string clean = Read("tests/data/tuning_format_1.txt");
  table_->Load("tests/data/tuning_format_1.txt");
  table_->Save(file_);
  const std::string saved = Read(file_);
  const auto with_line_ends = [&](const char* end) {
    return std::regex_replace(clean, std::regex("\n"), end);
  };
  for (const std::string& text :
       {with_line_ends("\r\n"), with_line_ends("\r"), with_line_ends(" \n"), "\xEF\xBB\xBF" + clean,
        clean + "\n", "\n" + clean, clean.substr(0, clean.size() - 1)}) {
    Write(text);
    TuningTable table;
    table.Load(file_);
    table.Save(file_);
    EXPECT_EQ(Read(file_), saved);
  }
}

TEST_F(Tuning, ABadFileIsReportedAndAddsNothing) {
  const auto load = [&] { table_->Load(file_); };
  EXPECT_TRUE(Refuses<NotFoundError>(load, {file_.string(), "No such file"}));
  const std::string good = Read("tests/data/tuning_format_1.txt");
  for (std::size_t i = 0; i < good.size(); ++i) {
    std::string changed = good;
    changed[i] ^= 1;
    // Without its last byte, a newline, the file is whole.
    for (const std::string& text : {changed, good.substr(0, std::min(i, good.size() - 2))}) {
      Write(text);
      ASSERT_TRUE(Refuses(load, {"is not used"})) << i;
    }
  }
  Write("phi kernels tuning, format 3\nend 0\n");
  EXPECT_TRUE(Refuses(load, {"format 3"}));
  EXPECT_TRUE(Refuses([&] { table_->Load("tests/data/tuning_other_gpu.txt"); },
                      {"made on 'Some GPU", "this machine has 'cpu'"}));
  EXPECT_EQ(table_->size(), 0);
}

TEST_F(Tuning, AFailedSaveLeavesNothingBehind) {
  fs::create_directory(file_);
  EXPECT_TRUE(Refuses([&] { table_->Save(file_); }, {"cannot be written", "directory"}));
  EXPECT_EQ(std::distance(fs::directory_iterator(folder_), {}), 1);
}

TEST_F(Tuning, BadRangesAreRefused) {
  Context plain;
  EXPECT_TRUE(Refuses([&] { TuneRange(plain, Conv(1), Conv(2)); }, {"tuning_table"}));
  EXPECT_TRUE(Refuses([&] { TuneRange(context_, Conv(1), Conv(5000)); }, {"at most 4096"}));
  EXPECT_TRUE(Refuses([&] { TuneRange(context_, Conv(1), {"relu"}); }, {"one op"}));
}

}  // namespace
}  // namespace phi::testing
